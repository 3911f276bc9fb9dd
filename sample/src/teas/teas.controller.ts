import {
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  ParseIntPipe,
  Patch,
  Post,
  Query,
} from '@nestjs/common';
import { ApiOperation } from '@nestjs/swagger';
import { RouteTool } from 'nestjs-mcp-tools';
import { CreateTeaDto, FindTeasDto, Tea, UpdateTeaDto } from './tea.dto.js';

/** An ordinary REST controller. `@RouteTool()` is all that it knows of MCP. */
@Controller('teas')
export class TeasController {
  private readonly teas: Tea[] = [
    Object.assign(new Tea(), { id: 1, name: 'Sencha', kind: 'green', price: 12.5, supplier: 'Uji' }),
    Object.assign(new Tea(), { id: 2, name: 'Assam', kind: 'black', price: 8, supplier: 'Jorhat' }),
  ];

  @Get()
  @RouteTool()
  @ApiOperation({ summary: 'List the teas on sale' })
  list(@Query() { kind }: FindTeasDto): Tea[] {
    return this.teas.filter((tea) => !kind || tea.kind === kind);
  }

  @Post()
  @RouteTool()
  @ApiOperation({ summary: 'Put a new tea on sale' })
  create(@Body() fields: CreateTeaDto): Tea {
    const tea = Object.assign(new Tea(), fields, { id: this.teas.length + 1 });
    this.teas.push(tea);
    return tea;
  }

  @Patch(':id')
  @RouteTool()
  @ApiOperation({ summary: 'Change a tea' })
  update(@Param('id', ParseIntPipe) id: number, @Body() changes: UpdateTeaDto): Tea {
    const tea = this.teas.find((candidate) => candidate.id === id);
    if (!tea) throw new NotFoundException(`No tea ${id}`);
    return Object.assign(tea, changes);
  }
}
