import { EnableTool, Tool, ToolParam } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { PoliciesService } from '../policies/policies.service.js';

@EnableTool()
export class PolicyTools {
  constructor(private readonly policies: PoliciesService) {}

  @Tool({ description: "Read one of the shop's policies", annotations: { readOnlyHint: true } })
  readPolicy(@ToolParam('topic', z.enum(['returns', 'shipping'])) topic: string): Promise<string> {
    return this.policies.read(topic);
  }
}
