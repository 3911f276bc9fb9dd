import { fieldTransformOf } from '../schema/dto-transform.js';
import { typesOf } from '../schema/json-schema-tree.js';
import { zodSchemaIn } from '../schema/zod.schema.js';
import type { InputLayout } from './input-layout.js';
import { hasOwnPipe } from './pipe-hints.js';
import type { QueryReading } from './query-string.js';
import type { RouteParameter } from './route-parameters.js';

/** How a route reads each listed field of its query. */
export function queryReadings(
  layout: InputLayout,
  all: readonly RouteParameter[],
): Map<string, QueryReading> {
  const parameters = all.filter(({ place }) => place === 'query');
  const dto = parameters.find(({ name, type }) => !name && isClass(type) && !zodSchemaIn(type))?.type;
  return new Map(
    [...layout.fields.query].map(([name, { json }]) => {
      const named = parameters.find((parameter) => parameter.name === name);
      const transform = fieldTransformOf(dto, name);
      const types = typesOf(json, layout.json);
      const isStructured = Boolean(types?.has('array') || types?.has('object'));
      const isConverted = dto !== undefined && !named && !transform && !types?.has('string');
      return [name, { isStructured, transform, isConverted, hasOwnPipe: hasOwnPipe(named?.pipes ?? []) }];
    }),
  );
}

function isClass(type: unknown): boolean {
  return typeof type === 'function' && type !== Object;
}
