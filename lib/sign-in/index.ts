export type { SignInGrant } from './grants.js';
export { McpSignInModule } from './mcp-sign-in.module.js';
export { McpSignIn } from './mcp-sign-in.service.js';
export type { McpSignInAsyncOptions, McpSignInOptions } from './sign-in.options.js';
export type { SignInRequest } from './sign-in-requests.js';
