import { CLIENT_CAPABILITIES_META_KEY, inputRequired } from '@modelcontextprotocol/server';
import { EnableTool, Prompt, Tool, ToolCtx } from 'nestjs-mcp-tools';
import { formOf, fromUser, text } from './blocks.js';

const sampling = inputRequired.createMessage({
  messages: [fromUser(text('What is the capital of France?'))],
  maxTokens: 100,
});
const asking = (field) => inputRequired.elicit({ message: `Your ${field}?`, requestedSchema: formOf(field) });

/** The answers as text, or the SDK's way of asking for those that are missing. */
function answersTo({ mcpReq: { inputResponses = {} } }, inputRequests, requestState) {
  const complete = Object.keys(inputRequests).every(
    (key) => inputResponses[key]?.action || inputResponses[key]?.roots || inputResponses[key]?.role,
  );
  return complete ? JSON.stringify(inputResponses) : inputRequired({ inputRequests, requestState });
}

/** Sampling, roots, and questions under keys that the suite names. They go through `context.mcp`. */
@EnableTool({ prefix: 'test' })
export class RoundTools {
  @Tool({ description: 'Asks for a name' })
  input_required_result_elicitation(@ToolCtx() { mcp }) {
    return answersTo(mcp, { user_name: asking('name') });
  }

  @Tool({ description: "Asks the client's model", name: 'missing_capability' })
  @Tool({ description: "Asks the client's model" })
  input_required_result_sampling(@ToolCtx() { mcp }) {
    return answersTo(mcp, { capital_question: sampling });
  }

  @Tool({ description: 'Asks for roots' })
  input_required_result_list_roots(@ToolCtx() { mcp }) {
    return answersTo(mcp, { client_roots: inputRequired.listRoots() });
  }

  @Tool({ description: 'Asks three things' })
  input_required_result_multiple_inputs(@ToolCtx() { mcp }) {
    return answersTo(
      mcp,
      { user_name: asking('name'), greeting: sampling, client_roots: inputRequired.listRoots() },
      'three',
    );
  }

  @Tool({ description: 'Asks in the way that the client supports' })
  input_required_result_capabilities(@ToolCtx() { mcp }) {
    const declared = mcp.mcpReq.envelope[CLIENT_CAPABILITIES_META_KEY];
    return answersTo(mcp, {
      ...(declared.sampling && { greeting: sampling }),
      ...(declared.elicitation && { user_name: asking('name') }),
    });
  }

  @Prompt({ description: 'Asks for its context' })
  test_input_required_result_prompt(@ToolCtx() { mcp }) {
    return answersTo(mcp, { user_context: asking('context') });
  }
}
