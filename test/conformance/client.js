// The command that the suite starts for each scenario, with the server's URL. It only hands the scenario to
// client-host.js, since loading Nest anew would take longer than the scenario does.
import { connect } from 'node:net';
import { json } from 'node:stream/consumers';

const { CLIENT_HOST_PORT, MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT = '{}' } = process.env;
const host = connect(Number(CLIENT_HOST_PORT), '127.0.0.1');
host.write(
  `${JSON.stringify({ scenario, context: JSON.parse(MCP_CONFORMANCE_CONTEXT), url: process.argv.at(-1) })}\n`,
);
const { log, failed } = await json(host);
console.error(log.join('\n'));
process.exitCode = failed ? 1 : 0;
