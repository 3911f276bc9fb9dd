import { Body, Controller, Param, ParseIntPipe, Post } from '@nestjs/common';
import { RouteTool } from 'nestjs-mcp-tools';

@Controller({ path: 'echo', version: '1' })
export class EchoController {
  @Post(':times')
  @RouteTool({ description: 'Repeats a word' })
  repeat(@Param('times', ParseIntPipe) times: number, @Body('word') word: string) {
    return word.repeat(times);
  }
}
