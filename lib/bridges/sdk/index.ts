export { attachTools, type AttachToolsOptions } from './attach-tools.js';
