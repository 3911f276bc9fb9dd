import { Injectable, Logger } from '@nestjs/common';
import type { OnToolCall, ToolCallEvent } from 'nestjs-mcp-tools';

/** One line for every call to any tool, refusals included. */
@Injectable()
export class AuditLog implements OnToolCall {
  private readonly logger = new Logger('Audit');

  onToolCall({ name, via, request, outcome, durationMs }: ToolCallEvent): void {
    // As JSON, so that a name which a client made up cannot forge a line.
    this.logger.log(
      JSON.stringify({ name, via, user: request?.user?.id, outcome, ms: Math.round(durationMs) }),
    );
  }
}
