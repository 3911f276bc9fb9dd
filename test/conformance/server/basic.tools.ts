import { setTimeout as sleep } from 'node:timers/promises';
import { EnableTool, McpNotifier, Tool, ToolCtx, ToolError } from 'nestjs-mcp-tools';
import { embedded, image, text } from './blocks.js';

@EnableTool({ prefix: 'test' })
export class BasicTools {
  constructor(private readonly notifier: McpNotifier) {}

  @Tool({ description: 'Gives text' })
  simple_text() {
    return 'This is a simple text response for testing.';
  }

  @Tool({ description: 'Gives an image' })
  image_content() {
    return { content: [image] };
  }

  @Tool({ description: 'Gives audio' })
  audio_content() {
    return { content: [{ type: 'audio', data: btoa('RIFF'), mimeType: 'audio/wav' }] };
  }

  @Tool({ description: 'Gives a resource' })
  embedded_resource() {
    return { content: [embedded('test://embedded-resource', 'Embedded')] };
  }

  @Tool({ description: 'Gives three kinds of content' })
  multiple_content_types() {
    return { content: [text('Mixed'), image, embedded('test://mixed-content-resource', 'Embedded')] };
  }

  @Tool({ description: 'Fails' })
  error_handling() {
    throw new ToolError('This tool always fails');
  }

  @Tool({ description: 'Logs as it works', name: 'logging_tool' })
  @Tool({ description: 'Logs as it works' })
  async tool_with_logging(@ToolCtx() { mcp }) {
    for (const step of ['Tool execution started', 'Tool processing data', 'Tool execution completed']) {
      await mcp.mcpReq.log('info', step);
      await sleep(50);
    }
    return 'Logged';
  }

  @Tool({ description: 'Reports progress' })
  async tool_with_progress(@ToolCtx() { progress }) {
    for (const done of [0, 50, 100]) {
      progress(done, 100);
      await sleep(50);
    }
    return 'Done';
  }

  @Tool({
    description: 'Has an argument that clients repeat in a header',
    inputSchema: { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } },
  })
  mirrored_header({ region }) {
    return `Region: ${region}`;
  }

  @Tool({ description: 'Announces a change of tools' })
  trigger_tool_change() {
    this.notifier.toolsChanged();
  }

  @Tool({ description: 'Announces a change of prompts' })
  trigger_prompt_change() {
    this.notifier.promptsChanged();
  }
}
