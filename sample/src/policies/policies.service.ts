import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Injectable } from '@nestjs/common';
import { InjectTool, type ToolRef } from 'nestjs-mcp-tools';

export const POLICY_FOLDER = fileURLToPath(new URL('../../files', import.meta.url));

/** An ordinary service. The tool that it uses lives in another process, and has its types from `npm run sync:sample`. */
@Injectable()
export class PoliciesService {
  @InjectTool('files__read_text_file') private readonly readFile!: ToolRef<'files__read_text_file'>;

  async read(topic: string): Promise<string> {
    const { structuredContent } = await this.readFile.execute({ path: join(POLICY_FOLDER, `${topic}.md`) });
    return structuredContent.content;
  }
}
