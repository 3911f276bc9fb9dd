import { noticeOfNulls } from '../../rest/left-out.js';
import { objectOf } from '../../schema/json/refs.js';
import { parseWithoutNulls, withoutUnlistedNulls } from '../../schema/refused-nulls.js';
import { convert } from '../../schema/schema.js';
import type { JsonSchema, Schema } from '../../schema/schema.types.js';
import { zodSchemaIn } from '../../schema/zod/zod.schema.js';
import { isObject } from '../../support/json.js';

import type { RouteParameter } from './route-parameters.js';

/** A body as it is sent to its route. `notice` tells the caller of any null that the route itself might have taken. */
interface SentBody {
  readonly body: unknown;
  readonly notice?: string;
}

/** Removes from a route's body the nulls that mean "left out". Passed on, such a null could erase a stored value. */
export class BodyNulls {
  /** The listings of the parameters that the route's pipes check, by rules that we cannot run. */
  private readonly listings: JsonSchema[] = [];
  private readonly sources: { name?: string; source: unknown }[] = [];
  private schemas?: Schema[];

  constructor(parameters: readonly RouteParameter[]) {
    for (const { place, name, schema, type, json, required } of parameters) {
      const source = schema ?? zodSchemaIn(type);
      if (place !== 'body') continue;
      if (source) this.sources.push({ name, source });
      else if (name === undefined) this.listings.push(json);
      // The compiler records a union such as `string | null` as `Object`, so such a parameter counts as required.
      else
        this.listings.push({
          $defs: json.$defs,
          properties: { [name]: json },
          required: required || type === Object ? [name] : [],
        });
    }
  }

  async remove(given: unknown): Promise<SentBody> {
    const rest = this.sources.length > 0 ? await this.removeBySchemas(given) : given;
    const body = this.listings.reduce(withoutUnlistedNulls, rest);
    return { body, notice: noticeOfNulls(rest, body) };
  }

  private async removeBySchemas(given: unknown): Promise<unknown> {
    let body = given;
    try {
      this.schemas ??= this.sources.map(({ name, source }) => asBody(name, convert(source, 'input')));
      for (const schema of this.schemas) {
        const rest = withoutUnlistedNulls(body, schema.json);
        // The route validates anyway, so its schema runs here only for a caller that writes such nulls.
        if (rest !== body)
          ({ given: body } = await parseWithoutNulls(rest, await schema.parse((body = rest)), schema));
      }
    } catch {
      // If the schema cannot be listed, or a check throws, the route reports that itself.
    }
    return body;
  }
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
