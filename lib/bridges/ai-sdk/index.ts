export { type FromAiSdkOptions, fromAiSdkTools } from './ai-sdk-tools.js';
export { type ToAiSdkOptions, toAiSdkTools } from './ai-sdk-tools.js';
