import { EnableTool, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { formOf, fromUser, text } from './blocks.js';

const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));
const options = ['option1', 'option2', 'option3'];

/** Questions through `context.elicit` and `context.confirm`. */
@EnableTool({ prefix: 'test' })
export class AskingTools {
  @Tool({ description: 'Asks for an account' })
  elicitation(message: string, @ToolCtx() { elicit }) {
    return elicit(message, z.object({ username: z.string(), email: z.string() }));
  }

  @Tool({ description: 'Asks with defaults' })
  elicitation_sep1034_defaults(@ToolCtx() { elicit }) {
    const status = z.enum(['active', 'inactive', 'pending']).default('active');
    return elicit(
      'Check these',
      z.object({
        name: z.string().default('John Doe'),
        age: z.int().default(30),
        score: z.number().default(95.5),
        status,
        verified: z.boolean().default(true),
      }),
    );
  }

  @Tool({ description: 'Asks with every kind of enum' })
  elicitation_sep1330_enums(@ToolCtx() { elicit }) {
    return elicit('Choose', {
      type: 'object',
      properties: {
        untitledSingle: { type: 'string', enum: options },
        titledSingle: { type: 'string', oneOf: titled('value1', 'value2', 'value3') },
        legacyEnum: { type: 'string', enum: ['opt1', 'opt2', 'opt3'], enumNames: ['One', 'Two', 'Three'] },
        untitledMulti: { type: 'array', items: { type: 'string', enum: options } },
        titledMulti: { type: 'array', items: { anyOf: titled('value1', 'value2', 'value3') } },
      },
    });
  }

  @Tool({ description: 'Asks for a yes', name: 'streaming_elicitation' })
  @Tool({ description: 'Asks for a yes', name: 'input_required_result_tampered_state' })
  @Tool({ description: 'Asks for a yes' })
  async input_required_result_request_state(@ToolCtx() { confirm }) {
    return `state-ok: ${await confirm('Please confirm')}`;
  }

  @Tool({ description: 'Asks twice' })
  async input_required_result_multi_round(@ToolCtx() { elicit }) {
    return [await elicit('Your name?', formOf('name')), await elicit('Your colour?', formOf('color'))];
  }

  @Tool({ description: "Asks the client's model" })
  async sampling(prompt: string, @ToolCtx() { mcp }) {
    const { content } = await mcp.mcpReq.requestSampling({
      messages: [fromUser(text(prompt))],
      maxTokens: 100,
    });
    return `LLM response: ${content.text}`;
  }
}
