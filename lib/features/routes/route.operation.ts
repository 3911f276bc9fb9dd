import type { ToolAnnotations } from '@modelcontextprotocol/server';
import type { ApplicationConfig } from '@nestjs/core';
import type { Call } from '../../call/call.js';
import { nestsTooDeeply, readInput } from '../../call/operation.js';
import { pathsOf, type Route, swaggerMetadata } from '../../nest/controller-route.js';
import { declaredEnhancers, type MethodTarget } from '../../nest/pipeline/method-target.js';
import { coerce, coerceFully } from '../../schema/coerce.js';
import { onlyListedFields } from '../../schema/json/listed-fields.js';
import { branchesOf } from '../../schema/json/walk.js';
import { withoutUnlistedNulls } from '../../schema/refused-nulls.js';
import { inputSchemaOf } from '../../schema/schema.js';
import type { JsonSchema, Schema } from '../../schema/schema.types.js';
import { withErrorPrefix } from '../../support/errors.js';
import { holdsScalar, isObject, type JsonObject, withoutUndefined } from '../../support/json.js';
import { textBlock } from '../../tool/content-blocks.js';
import { dataResult, parseOutput } from '../../tool/result.js';
import type { ToolOperation } from '../../tool/tool-binding.js';
import { localTool, type ToolOptions } from '../../tool/tool.options.js';
import type { AppServer } from './app-server.js';
import { BodyNulls, noticeOfNulls } from './body-nulls.js';
import { InputLayout } from './input-layout.js';
import { queryReadings } from './query-string.js';
import { PathTemplate, RouteAddress } from './route-address.js';
import { RouteCaller, type RouteResponse } from './route-caller.js';
import { parametersOf } from './route-parameters.js';
import { outcomeOf, type RouteOutcome, withSchemaIssues } from './route-result.js';

const READS: ToolAnnotations = { readOnlyHint: true };
const HINTS: Record<string, ToolAnnotations | undefined> = {
  GET: READS,
  HEAD: READS,
  OPTIONS: READS,
  PUT: { idempotentHint: true },
  DELETE: { idempotentHint: true, destructiveHint: true },
};
const WITH_BODY = ['POST', 'PUT', 'PATCH'];

/** The tool of one route. */
export function routeOperation(
  route: Route,
  declared: ToolOptions & { name: string },
  config: ApplicationConfig,
  server: AppServer,
): ToolOperation {
  const { type, key, handler, module, verb } = route;
  const parameters = parametersOf(route);
  const given = declared.inputSchema === undefined ? undefined : givenInput(declared.inputSchema);
  const spare = WITH_BODY.includes(verb) ? 'body' : 'query';
  const layout = new InputLayout(
    parameters,
    PathTemplate.allOf(pathsOf(route, config)),
    given && { names: given.names, spare },
  );
  for (const [name, { required }] of layout.fields.path) {
    if (required && given?.names.includes(name) === false)
      throw new Error(`its path has the parameter "${name}", which its inputSchema does not. Add it there.`);
  }
  const method = verb === 'ALL' ? (layout.hasBody ? 'POST' : 'GET') : verb;
  const input = given ?? listedInput(layout);
  const hasDto = typeof declared.inputSchema === 'function';
  const nulls = given || !layout.hasBody ? undefined : new BodyNulls(parameters);

  let listed: Schema | undefined;
  let caller: RouteCaller | undefined;
  const send = async (values: unknown, call: Call, isCheck: boolean): Promise<RouteResponse> => {
    await server.whenReady(call);
    caller ??= new RouteCaller(
      server,
      route,
      method,
      new RouteAddress(route, config),
      layout.fields.path,
      queryReadings(layout, parameters),
    );
    const parts = layout.split(values as JsonObject);
    const { body, notice } =
      nulls && holdsScalar(parts.body, isNull) ? await nulls.remove(parts.body) : { body: parts.body };
    const sent = { path: parts.path, query: parts.query, body };
    const response = await (isCheck ? caller.check(sent, call) : caller.send(sent, call));
    return notice ? { ...response, notice } : response;
  };
  // The route transforms a DTO itself, and must not get one that has been transformed already.
  const valuesOf = (args: unknown, parsed: unknown): unknown => input.plain?.(args, parsed) ?? parsed;

  const askGuardsAbout = async (values: unknown, call: Call): Promise<void> => {
    const response = await send(values, call, true);
    // `outcomeOf` throws for a response that the guards have not admitted.
    if (response.outcome !== 'admitted') await outcomeOf(response, call);
  };
  /** For arguments that the tool's own schema has refused. */
  const askGuardsAboutInvalid = async (args: unknown, call: Call, error: unknown): Promise<void> => {
    if (!isObject(args) || nestsTooDeeply(call, args)) throw error;
    await askGuardsAbout(onlyListedFields(args, input.json), call);
  };

  const askOwnGuards = (call: Call, args: unknown): Promise<void> =>
    readInput(call, args).then(
      (parsed) => askGuardsAbout(valuesOf(args, parsed), call),
      // Tool middleware may still correct the arguments, so the guards are asked all the same.
      (error: unknown) => askGuardsAboutInvalid(args, call, error),
    );
  const invoke = async (call: Call, args: unknown): Promise<RouteOutcome> => {
    let parsed: unknown;
    try {
      parsed = await readInput(call, args);
    } catch (error) {
      // A schema's error may reveal something, such as that a name is taken. So the guards must pass first.
      if (!call.admittedAs) await askGuardsAboutInvalid(args, call, error);
      throw error;
    }
    const response = await send(valuesOf(args, parsed), call, false);
    // A DTO's rules may take a null that was left out all the same, so its caller is told too.
    const notice = hasDto ? noticeOfNulls(args, withoutUnlistedNulls(args, input.json)) : response.notice;
    const outcome = notice
      ? outcomeOf(response, call).then((read) => ({ ...read, notice }))
      : outcomeOf(response, call);
    if (response.status < 500 || given) return outcome;
    return outcome.catch(async (error: unknown) => {
      throw await withSchemaIssues(error, (listed ??= inputSchemaOf(layout.json)), args, call);
    });
  };
  // Only `visibilityGuards` use this target. A call meets the route's enhancers inside the route.
  const enhancers = { ...declaredEnhancers(type, handler), interceptors: [], pipes: [], filters: [] };
  const target: MethodTarget = { type, key, handler, owner: { module }, parameters: [], enhancers };

  const hints = HINTS[verb];
  const options = {
    ...declared,
    description: declared.description ?? descriptionOf(route),
    annotations: hints ? { ...hints, ...declared.annotations } : declared.annotations,
  };
  const entryLabel = (): string => `${method} ${new RouteAddress(route, config).templates[0]?.path}`;
  const parts = {
    codeLocation: `${type.name}.${key}`,
    entryLabel,
    input,
    invoke,
    target,
    askOwnGuards,
    interceptors: 'inside' as const,
  };
  return localTool(options, parts, async (value, call, output) => {
    const { data, result: plain, notice } = value as RouteOutcome;
    const result = output ? dataResult(await parseOutput(data, output, call)) : plain;
    return notice ? { ...result, content: [...result.content, textBlock(notice)] } : result;
  });
}

/** The input of a tool without `inputSchema`. It checks nothing, so the route answers as it would over REST. */
function listedInput({ json, untyped }: InputLayout): Schema {
  return {
    json,
    untyped,
    read: (value) => coerceFully(value, json),
    parse: (value) => (isObject(value) ? { value } : { issues: [{ message: 'expected an object' }] }),
  };
}

/** The input of a tool with its own `inputSchema`. Only the fields that it lists reach the route. */
function givenInput(source: unknown): Schema & { names: string[] } {
  const schema = withErrorPrefix('inputSchema', () => inputSchemaOf(source));
  const { json, plain, enforced = json } = schema;
  const fields = branchesOf(json, json).flatMap(({ properties }) =>
    Object.entries(Object(properties) as Record<string, JsonSchema>),
  );
  const defaults = withoutUndefined(Object.fromEntries(fields.map(([name, field]) => [name, field.default])));
  return {
    json,
    names: fields.map(([name]) => name),
    read: schema.read,
    plain:
      plain &&
      ((value, parsed) => onlyListedFields({ ...defaults, ...(plain(value, parsed) as object) }, json)),
    parse: (value) => schema.parse(onlyListedFields(coerce(value, enforced), json)),
  };
}

function isNull(value: unknown): boolean {
  return value === null;
}

function descriptionOf({ handler }: Route): string | undefined {
  const { summary, description } =
    swaggerMetadata<{ summary?: string; description?: string }>('apiOperation', handler) ?? {};
  return [...new Set([summary, description])].filter(Boolean).join('\n\n') || undefined;
}
