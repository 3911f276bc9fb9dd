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

/** Zod 4, a Standard Schema that yields JSON Schema, plain JSON Schema, or a class-validator DTO class. */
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
