/** A JSON Schema document. */
export type JsonSchema = Record<string, unknown>;

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Parsed<Value = unknown> =
  { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly SchemaIssue[] };

/** The part of standardschema.dev that is used here. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => Parsed<Output> | Promise<Parsed<Output>>;
    readonly types?: { readonly input: unknown; readonly output: Output } | undefined;
  };
}

export type DtoClass<Instance = object> = new () => Instance;

/**
 * Zod 4, a Standard Schema that yields JSON Schema, plain JSON Schema, or a class-validator DTO class.
 *
 * A DTO is listed with its types, nested and recursive classes, enums, bounds, examples, defaults and
 * descriptions.
 * - Where a rule and Swagger differ on a type or a bound, the rule is listed. A tool's input is never
 *   converted or refused for what only Swagger says.
 * - In a tool's input, `@Expose` and `@Exclude` are honoured, and the subtypes of a nested DTO are listed as
 *   one object.
 * - A `$ref` from `getSchemaPath` finds a class that is in the DTO's `@ApiExtraModels`, or that is the type
 *   of one of its fields.
 * - In `@nestjs/swagger` 11, `@ApiHideProperty` leaves no trace at run time, so a hidden field that also has
 *   a rule is listed. The same holds in a class made by `PartialType` or a similar function, which does not
 *   inherit `@ApiExtraModels` either.
 * - In that version, `type: Object` cannot be told from a type that the compiler did not know. Write
 *   `type: 'object'` instead.
 *
 * The cost of validating a large value depends on the kind of schema.
 * - Older releases of Zod, such as 4.2, try a recursive `z.union` once for each branch at each level.
 *   `z.discriminatedUnion` avoids that.
 * - In a JSON Schema, a recursive union costs time in proportion to the value. If the schema has
 *   `unevaluatedProperties`, `unevaluatedItems`, a nested `$id`, or a reference that is not a `#/` pointer,
 *   that holds only when each branch lists its tag first.
 * - An object in a DTO may have 10,000 keys, and fewer if there are several large objects. A `Map` field with
 *   `@ValidateNested({ each: true })` has no such limit.
 * - Another Standard Schema refuses a large value early only for a problem that its listed JSON Schema shows.
 *   Otherwise its library goes through the whole value.
 * - If a large value does not fit the listed schema of a DTO or another Standard Schema, the validator first
 *   runs on an excerpt. Where it accepts more than it lists, its checks and transforms therefore run twice on
 *   that part.
 */
export type ToolSchema = StandardSchema | DtoClass | JsonSchema;

/** The type that a schema parses to. Plain JSON Schema carries none, so any parameter type fits it. */
export type InferSchema<Source> = Source extends { readonly '~standard': { readonly types?: infer Types } }
  ? NonNullable<Types> extends { readonly output: infer Output }
    ? Output
    : unknown
  : Source extends DtoClass<infer Instance>
    ? Instance
    : // eslint-disable-next-line @typescript-eslint/no-explicit-any
      any;

export type Direction = 'input' | 'output';

/** The common form that every `ToolSchema` is converted to: its JSON Schema and a parser. */
export interface Schema {
  readonly json: JsonSchema;
  /** The part of `json` that `parse` enforces, if `json` says more. Text is converted only by this. */
  readonly enforced?: JsonSchema;
  /** `parse` checks by `json` and by nothing else. */
  readonly isExact?: boolean;
  /** A long integer may stand where `json` has a number or no type, since the value is passed on with all its digits. */
  readonly keepsDigits?: boolean;
  /** A DTO class, whose instances `parse` serializes as a route does. */
  readonly serializes?: DtoClass;
  /** Whether a field with this schema may be left out. */
  readonly optional?: boolean;
  /** The fields whose type could not be found, for a warning at boot. */
  readonly untyped?: readonly string[];
  /** For a DTO: the input as Nest's `ValidationPipe` expects it, not yet transformed. `parsed` is what `parse` gave. */
  plain?(value: unknown, parsed: unknown): unknown;
  /** Converts text as `parse` would, and checks nothing. `parse` finds nothing left to convert after it. */
  read?(value: unknown): unknown;
  parse(value: unknown): Parsed | Promise<Parsed>;
}
