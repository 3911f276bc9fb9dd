import { post, requestOf } from './clients.js';

export const ACCEPT = { action: 'accept', content: {} };
export const CAN_BE_ASKED = { elicitation: { form: {} } };

/** One request of a 2026 client that can be asked. Resolves to the JSON-RPC response. */
export async function callOnce(url, name, params = {}, init = undefined) {
  const request = requestOf('modern', 'tools/call', { name, ...params }, { capabilities: CAN_BE_ASKED });
  return (await post(url, request, init)).message;
}

/** The parameters that answer the question in a response. */
export function answerTo({ result: { inputRequests, requestState } }, answer = ACCEPT) {
  return { requestState, inputResponses: { [Object.keys(inputRequests)[0]]: answer } };
}
