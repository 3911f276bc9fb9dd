import { Injectable } from '@nestjs/common';
import { InjectTool, type ToolRef } from 'nestjs-mcp-tools';

@Injectable()
export class GreetingService {
  @InjectTool('far__shout') private readonly shout!: ToolRef<'far__shout'>;

  greet(name: string) {
    return this.shout.execute({ text: `hello ${name}` });
  }
}
