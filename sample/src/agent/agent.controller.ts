import { Body, Controller, Post, Req } from '@nestjs/common';
import { AgentService } from './agent.service.js';

@Controller('ask')
export class AgentController {
  constructor(private readonly agent: AgentService) {}

  @Post()
  ask(@Body('question') question: string, @Req() request: object): Promise<string> {
    return this.agent.answer(question, { request });
  }
}
