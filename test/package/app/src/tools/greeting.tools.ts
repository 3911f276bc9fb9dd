import { EnableTool, Tool } from 'nestjs-mcp-tools';
import { GreetingService } from '../greeting.service.js';

@EnableTool()
export class GreetingTools {
  constructor(private readonly greetings: GreetingService) {}

  @Tool({ description: 'Greets' })
  greet(name: string) {
    return this.greetings.greet(name);
  }
}
