import { Completion, EnableTool, Prompt, Resource, ResourceTemplate } from 'nestjs-mcp-tools';
import { embedded, fromUser, image, PIXEL, text } from './blocks.js';

@EnableTool()
export class Content {
  @Resource({ uri: 'test://static-text', description: 'Text' })
  staticText() {
    return 'This is the content of the static text resource.';
  }

  @Resource({ uri: 'test://static-binary', description: 'Bytes', mimeType: 'image/png' })
  staticBinary() {
    return Buffer.from(PIXEL, 'base64');
  }

  @Resource({ uri: 'test://watched-resource', description: 'To subscribe to' })
  watched() {
    return 'Watched';
  }

  @ResourceTemplate({ uriTemplate: 'test://template/{id}/data', description: 'Data by id' })
  template(id: string) {
    return { id, templateTest: true, data: `Data for ID: ${id}` };
  }

  @Prompt({ description: 'Has no arguments' })
  test_simple_prompt() {
    return 'This is a simple prompt for testing.';
  }

  @Prompt({ description: 'Has two arguments' })
  test_prompt_with_arguments(arg1: string, arg2: string) {
    return `Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`;
  }

  @Completion({ prompt: 'test_prompt_with_arguments', argument: 'arg1' })
  completeArgument({ value }) {
    return ['paris', 'park', 'test'].filter((word) => word.startsWith(value));
  }

  @Prompt({ description: 'Has a resource' })
  test_prompt_with_embedded_resource(resourceUri: string) {
    return [fromUser(embedded(resourceUri, 'Embedded')), fromUser(text('Process it.'))];
  }

  @Prompt({ description: 'Has an image' })
  test_prompt_with_image() {
    return [fromUser(image), fromUser(text('Describe it.'))];
  }
}
