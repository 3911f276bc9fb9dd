export { type FromAiSdkOptions, fromAiSdkTools } from './from-ai-sdk-tools.js';
export { type ToAiSdkOptions, toAiSdkTools } from './to-ai-sdk-tools.js';
