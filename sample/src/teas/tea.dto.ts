import { ApiProperty, PartialType } from '@nestjs/swagger';
import { Exclude } from 'class-transformer';
import { IsIn, IsNumber, IsOptional, IsPositive, IsString } from 'class-validator';

const KINDS = ['green', 'black', 'herbal'];

export class Tea {
  id!: number;
  name!: string;
  kind!: string;
  price!: number;
  /** For the shop alone. The serializer in `configure.ts` leaves it out, over REST, MCP and stdio alike. */
  @Exclude() supplier?: string;
}

export class CreateTeaDto {
  @IsString() name!: string;
  @IsIn(KINDS) kind!: string;
  @ApiProperty({ description: 'In euros, for 100 g', example: 12.5 })
  @IsNumber()
  @IsPositive()
  price!: number;
}

export class UpdateTeaDto extends PartialType(CreateTeaDto) {}

export class FindTeasDto {
  @IsOptional() @IsIn(KINDS) kind?: string;
}
