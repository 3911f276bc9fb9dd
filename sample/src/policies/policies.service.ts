import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Injectable } from '@nestjs/common';
import { InjectTool, type ToolRef } from 'nestjs-mcp-tools';

export const POLICY_FOLDER = fileURLToPath(new URL('../../files', import.meta.url));

/** An ordinary service. The tool that it uses lives in another process. */
@Injectable()
export class PoliciesService {
  @InjectTool('files__read_text_file') private readonly readFile!: ToolRef;

  async read(topic: string): Promise<string> {
    const { content } = await this.readFile.execute({ path: join(POLICY_FOLDER, `${topic}.md`) });
    return content.map((block) => (block.type === 'text' ? block.text : '')).join('');
  }
}
