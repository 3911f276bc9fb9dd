export { type FromAiSdkOptions, fromAiSdkTools, type ToAiSdkOptions, toAiSdkTools } from './ai-sdk-tools.js';
