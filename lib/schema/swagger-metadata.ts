/// <reference types="reflect-metadata" />
import { isObject, withoutUndefined } from '../support/json.js';

/** What one of Swagger's decorators has stored for a field or a parameter, such as `type`, `isArray` and `enum`. */
export type SwaggerOptions = Record<string, unknown>;

/** Read and not imported, since `@nestjs/swagger` may be absent, and its builder changes the classes that it visits. */
const KEYS = {
  fields: 'swagger/apiModelPropertiesArray',
  options: 'swagger/apiModelProperties',
  writtenOptions: 'swagger/apiModelPropertyExplicitOptions',
  hidden: 'swagger/apiModelPropertyHidden',
  extraModels: 'swagger/apiExtraModels',
  schema: 'swagger/apiSchema',
  plugin: '_OPENAPI_METADATA_FACTORY',
};

export interface AnyClass {
  readonly name: string;
  readonly prototype: object;
}

/** A class and those that it extends, the base first. */
export function lineageOf(type: AnyClass): AnyClass[] {
  const parent = Reflect.getPrototypeOf(type) as AnyClass | null;
  return parent?.prototype ? [...lineageOf(parent), type] : [type];
}

/** What the decorators and the CLI plugin say of each property. A decorator wins, and so does a subclass. */
export function swaggerFieldsOf(type: AnyClass): Map<string, SwaggerOptions> {
  const fields = new Map<string, SwaggerOptions>();
  for (const level of lineageOf(type)) {
    const inferred = pluginFieldsOf(level);
    const decorated = (Reflect.getOwnMetadata(KEYS.fields, level.prototype) ?? []) as string[];
    for (const name of new Set([...decorated.map((key) => key.slice(1)), ...Object.keys(inferred)])) {
      const written = decoratorOptionsOf(level, name);
      if (!written && !inferred[name]) continue;
      const { required: _redeclared, ...inherited } = fields.get(name) ?? {};
      const options = { ...inherited, ...inferred[name], ...written };
      // `Array` is all that the compiler says of a list, while the plugin knows its items.
      if (options.type === Array) options.type = inferred[name]?.type ?? Array;
      fields.set(name, options);
    }
  }
  return fields;
}

/** The description that `@ApiProperty` gives a property, without the plugin's. */
export function decoratedDescriptionOf({ prototype }: AnyClass, name: string): unknown {
  return (Reflect.getMetadata(KEYS.options, prototype, name) as SwaggerOptions | undefined)?.description;
}

/** Whether `@ApiHideProperty` hides a property that no subclass has documented again. */
export function isHiddenFromSwagger(type: AnyClass, name: string): boolean {
  const has = (key: string, { prototype }: AnyClass): boolean => Reflect.hasOwnMetadata(key, prototype, name);
  const nearest = lineageOf(type).findLast((level) => has(KEYS.hidden, level) || has(KEYS.options, level));
  return nearest !== undefined && has(KEYS.hidden, nearest);
}

/** The classes that `@ApiExtraModels` names, for a `$ref` to find. */
export function extraModelsOf(type: AnyClass): unknown[] {
  return (Reflect.getMetadata(KEYS.extraModels, type) ?? []) as unknown[];
}

/** The name under which a class is among Swagger's components. */
export function componentNameOf(type: AnyClass): string {
  const given = (Reflect.getOwnMetadata(KEYS.schema, type) ?? []) as ({ name?: string } | undefined)[];
  return given.at(-1)?.name ?? type.name;
}

/** Runs the app's own code, such as `() => Role`. One that throws, as in a circle of imports, costs only a type. */
export function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function decoratorOptionsOf({ prototype }: AnyClass, name: string): SwaggerOptions | undefined {
  const stored = Reflect.getOwnMetadata(KEYS.options, prototype, name) as SwaggerOptions | undefined;
  if (!stored) return undefined;
  // The compiler says `Object` for `string | null` too, so it counts only where the app wrote it.
  const written = (Reflect.getMetadata(KEYS.writtenOptions, prototype, name) ?? []) as string[];
  const isGuess = stored.type === Object && !written.includes('type');
  return withoutUndefined(isGuess ? { ...stored, type: undefined } : stored);
}

function pluginFieldsOf(level: AnyClass): Record<string, SwaggerOptions | undefined> {
  if (!Object.hasOwn(level, KEYS.plugin)) return {};
  const fields = attempt(() => (Reflect.get(level, KEYS.plugin) as () => unknown).call(level));
  return isObject(fields) ? (fields as Record<string, SwaggerOptions>) : {};
}
