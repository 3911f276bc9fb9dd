import { isDto } from './dto.schema.js';
import { valueSchemaOf } from './schema.js';
import type { JsonSchema } from './schema.types.js';

/** What one of Swagger's decorators has stored for a field or a parameter, such as `type`, `isArray` and `enum`. */
export type SwaggerOptions = Record<string, unknown>;

export interface Listing {
  /** A document of its own: its `$ref`s start at its root. */
  readonly json: JsonSchema;
  /** The paths of the fields whose type could not be found. `''` is the value itself. */
  readonly untyped: readonly string[];
}

/** Describes a value that something else validates, from its declared type and what Swagger has been told. */
export function listedType(designType: unknown, options: SwaggerOptions = {}): Listing {
  const { type = designType, isArray, description, format } = options;
  const names = new Map<unknown, string>([
    [String, 'string'],
    [Number, 'number'],
    [Boolean, 'boolean'],
    [Array, 'array'],
  ]);
  const name = typeof type === 'string' ? type : names.get(type);
  const item = name ? { type: name, format } : isDto(type) ? valueSchemaOf(type).json : {};
  const json = JSON.parse(
    JSON.stringify({
      ...(isArray ? { type: 'array', items: item } : item),
      description,
      default: options.default,
    }),
  ) as JsonSchema;
  return { json, untyped: json.type ? [] : [''] };
}
