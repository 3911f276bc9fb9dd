import { Inject, Injectable } from '@nestjs/common';
import { generateText, type LanguageModel, stepCountIs } from 'ai';
import { type Caller, ToolRegistry } from 'nestjs-mcp-tools';
import { toAiSdkTools } from 'nestjs-mcp-tools/ai-sdk';

export const LANGUAGE_MODEL = 'LANGUAGE_MODEL';

/** Answers a question with the tools that its caller may use, local and remote. */
@Injectable()
export class AgentService {
  constructor(
    @Inject(LANGUAGE_MODEL) private readonly model: LanguageModel,
    private readonly registry: ToolRegistry,
  ) {}

  async answer(prompt: string, caller: Caller): Promise<string> {
    const tools = toAiSdkTools(await this.registry.for(caller));
    const { text } = await generateText({ model: this.model, tools, prompt, stopWhen: stepCountIs(5) });
    return text;
  }
}
