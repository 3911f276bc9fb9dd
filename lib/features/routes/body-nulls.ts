import { objectOf } from '../../schema/json/refs.js';
import { parseWithoutNulls, withoutUnlistedNulls } from '../../schema/refused-nulls.js';
import { convert } from '../../schema/schema.js';
import type { Schema } from '../../schema/schema.types.js';
import { zodSchemaIn } from '../../schema/zod/zod.schema.js';
import { isObject } from '../../support/json.js';
import type { RouteParameter } from './route-parameters.js';

/**
 * Removes from a body the nulls of optional fields that the route's own Zod or Standard Schema would refuse. It is
 * `undefined` for a route without one: what a class-validator DTO takes depends on the options of the route's pipe.
 */
export function bodyNullRemover(
  parameters: readonly RouteParameter[],
): ((body: unknown) => Promise<unknown>) | undefined {
  const declared = parameters.flatMap(({ place, name, schema, type }) => {
    const source = schema ?? zodSchemaIn(type);
    return place === 'body' && source ? [{ name, source }] : [];
  });
  if (declared.length === 0) return undefined;
  let schemas: Schema[] | undefined;

  return async (whole) => {
    let body = whole;
    try {
      schemas ??= declared.map(({ name, source }) => asBody(name, convert(source, 'input')));
      for (const schema of schemas) {
        // The route validates anyway, so its schema runs here only if there is such a null.
        if (withoutUnlistedNulls(body, schema.json) === body) continue;
        ({ given: body } = await parseWithoutNulls(body, await schema.parse(body), schema));
      }
    } catch {
      // If the schema cannot be listed, or a check throws, the route gets the body as it is and reports that itself.
    }
    return body;
  };
}

/** The schema of the whole body, for a parameter that takes one field of it, as `@Body('name')` does. */
function asBody(name: string | undefined, schema: Schema): Schema {
  if (name === undefined) return schema;
  return {
    json: objectOf([{ name, json: schema.json, optional: schema.optional }]),
    parse: async (body) => {
      const { issues } = await schema.parse(isObject(body) ? body[name] : undefined);
      return issues
        ? { issues: issues.map(({ message, path = [] }) => ({ message, path: [name, ...path] })) }
        : { value: body };
    },
  };
}
