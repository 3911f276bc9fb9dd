import type { ApplicationConfig } from '@nestjs/core';
import type { Call } from '../../call/call.js';
import { nestsTooDeeply, readInput } from '../../call/operation.js';
import { ToolError } from '../../call/tool.error.js';
import { type Route, swaggerMetadata } from '../../nest/controller-route.js';
import { declaredEnhancers, type MethodTarget } from '../../nest/pipeline/method-target.js';
import { descriptionOf, hintsOfMethod } from '../../rest/http-operation.js';
import { InputLayout } from '../../rest/input-layout.js';
import { noticeOfNulls } from '../../rest/left-out.js';
import { type HttpOutcome, resultOf, withNotice } from '../../rest/response-reader.js';
import { onlyListedFields } from '../../schema/json/listed-fields.js';
import { withoutUnlistedNulls } from '../../schema/refused-nulls.js';
import { inputSchemaOf } from '../../schema/schema.js';
import type { Schema } from '../../schema/schema.types.js';
import { withErrorPrefix } from '../../support/errors.js';
import { holdsScalar, isObject, type JsonObject } from '../../support/json.js';
import type { ToolOperation } from '../../tool/tool-binding.js';
import { localTool, type ToolOptions } from '../../tool/tool.options.js';
import type { AppServer } from './app-server.js';
import { BodyNulls } from './body-nulls.js';
import { RouteAddress } from './route-address.js';
import { RouteCaller, type RouteResponse } from './route-caller.js';
import type { RouteDescription } from './route-description.js';
import { fieldsOf, givenInput, listedInput, withListableKeys } from './route-input.js';
import { outcomeOf, withSchemaIssues } from './route-result.js';

/** The tool of one route. */
export function routeOperation(
  route: Route,
  description: RouteDescription,
  declared: ToolOptions & { name: string },
  config: ApplicationConfig,
  server: AppServer,
): ToolOperation {
  const { type, key, handler, module, verb } = route;
  const { inputSchema } = declared;
  const given =
    inputSchema === undefined ? undefined : withErrorPrefix('inputSchema', () => inputSchemaOf(inputSchema));
  const givenNames = given && fieldsOf(given.json).map(([name]) => name);
  const layout = new InputLayout(description, givenNames);
  for (const [name, { required }] of description.fields.path) {
    if (required && givenNames?.includes(name) === false)
      throw new Error(`its path has the parameter "${name}", which its inputSchema does not. Add it there.`);
  }
  const input = given ? givenInput(given) : listedInput(layout, description.untyped);
  const hasDto = typeof inputSchema === 'function';
  const nulls = given || !description.body ? undefined : new BodyNulls(description.parameters);

  let listed: Schema | undefined;
  let caller: RouteCaller | undefined;
  /** `notice` says how the request differed from the arguments. */
  const send = async (
    values: unknown,
    call: Call,
    isCheck: boolean,
  ): Promise<RouteResponse & { notice?: string }> => {
    await server.whenReady(call);
    caller ??= new RouteCaller(server, route, description, new RouteAddress(route, config));
    const parts = layout.split(values as JsonObject);
    const { body, notice } =
      nulls && holdsScalar(parts.body, isNull) ? await nulls.remove(parts.body) : { body: parts.body };
    const sent = body === parts.body ? parts : { ...parts, body };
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
    await askGuardsAbout(onlyListedFields(args, input.json), call).catch((refusal: unknown) => {
      // A misspelt name in the path keeps the request from being written, and the schema's error says more of that.
      throw !given && refusal instanceof ToolError && refusal.code === 'INVALID_ARGUMENTS' ? error : refusal;
    });
  };

  const askOwnGuards = (call: Call, args: unknown): Promise<void> =>
    readInput(call, args).then(
      (parsed) => askGuardsAbout(valuesOf(args, parsed), call),
      // Tool middleware may still correct the arguments, so the guards are asked all the same.
      (error: unknown) => askGuardsAboutInvalid(args, call, error),
    );
  const invoke = async (call: Call, args: unknown): Promise<HttpOutcome> => {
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
      ? outcomeOf(response, call).then((read) => withNotice(read, notice))
      : outcomeOf(response, call);
    if (response.status < 500 || given) return outcome;
    return outcome.catch(async (error: unknown) => {
      throw await withSchemaIssues(error, (listed ??= inputSchemaOf(layout.json)), args, call);
    });
  };
  // Only `visibilityGuards` use this target. A call meets the route's enhancers inside the route.
  const enhancers = { ...declaredEnhancers(type, handler), interceptors: [], pipes: [], filters: [] };
  const target: MethodTarget = { type, key, handler, owner: { module }, parameters: [], enhancers };

  const { method, paths } = description;
  const hints = hintsOfMethod(verb);
  const options = {
    ...declared,
    description:
      declared.description ??
      descriptionOf(swaggerMetadata('apiOperation', handler) ?? {}, `${method} ${paths[0]?.path}`),
    annotations: hints ? { ...hints, ...declared.annotations } : declared.annotations,
  };
  const entryLabel = (): string => `${method} ${new RouteAddress(route, config).templates[0]?.path}`;
  const parts = {
    codeLocation: `${type.name}.${key}`,
    entryLabel,
    input: withListableKeys(input),
    invoke,
    target,
    askOwnGuards,
    interceptors: 'inside' as const,
  };
  return localTool(options, parts, (outcome, call, output) => resultOf(outcome as HttpOutcome, call, output));
}

function isNull(value: unknown): boolean {
  return value === null;
}
