import { dtoReaderOf } from '../../schema/dto-transform.js';
import type { StandardSchema } from '../../schema/schema.types.js';
import { zodSchemaIn } from '../../schema/zod.schema.js';
import type { JsonObject } from '../../support/json.js';
import { ignore } from '../../support/waiting.js';
import type { InputLayout } from './input-layout.js';
import { hasOwnPipe } from './pipe-hints.js';
import type { QueryReading } from './query-spelling.js';
import type { RouteParameter } from './route-parameters.js';

type Reader = Pick<QueryReading, 'read' | 'isTransformed'>;

/** How a route reads each listed field of its query. */
export function queryReadings(
  layout: InputLayout,
  all: readonly RouteParameter[],
): Map<string, QueryReading> {
  const parameters = all.filter(({ place }) => place === 'query');
  const whole = parameters.find(({ name }) => !name);
  return new Map(
    [...layout.fields.query].map(([name, { json }]) => {
      const named = parameters.find((parameter) => parameter.name === name && parameter.isRead);
      const reader = named ? readerOf(named) : whole && readerOf(whole, name);
      return [name, { json, root: layout.json, hasOwnPipe: hasOwnPipe(named?.pipes ?? []), ...reader }];
    }),
  );
}

/** For a parameter's whole value, or for one `field` of it. */
function readerOf({ schema: given, type }: RouteParameter, field?: string): Reader | undefined {
  const schema = given ?? zodSchemaIn(type);
  if (!schema) return dtoReaderOf(type, field);
  const own = (field ? (schema as { shape?: JsonObject }).shape?.[field] : schema) as
    StandardSchema | undefined;
  const read = (value: unknown): unknown => {
    const parsed = own?.['~standard']?.validate(value);
    if (parsed instanceof Promise) return void parsed.catch(ignore);
    return parsed?.issues ? undefined : parsed?.value;
  };
  return { read };
}
