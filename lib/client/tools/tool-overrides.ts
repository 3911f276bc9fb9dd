import picomatch from 'picomatch';
import { z } from 'zod';
import type { Confirmation } from '../../call/call.types.js';
import type { Decorators } from '../../call/operation.js';
import { aFunction, options } from '../../support/check-options.js';
import { quote } from '../../support/text.js';
import { selection } from '../../tool/tool-selection.js';
import { commonOptions, confirmOption, toolName } from '../../tool/tool.options.js';
import type { FixedArguments } from './fixed-arguments.js';

/** The app's own rules for a remote server's tools, by the server's names for them or by globs. */
export type ToolOverrides = Readonly<Record<string, ToolOverride>>;

/** Who may use a remote server, or one of its tools. They hold for every caller, the app's own code included. */
export interface AccessRules {
  /** OAuth scopes that a caller must hold, all of them. */
  scopes?: readonly string[];
  /** As on a tool's method, such as `UseGuards(RolesGuard)` and `Roles('sales')`. The global guards then run too. */
  decorators?: Decorators;
}

/** The app's own rules for one remote tool. */
export interface ToolOverride extends AccessRules {
  /** Its whole name in the registry, with no prefix added. */
  name?: string;
  description?: string;
  /** Arguments that the app sets: values, or functions of the call's context. Callers neither see nor set them. */
  fixed?: FixedArguments;
  /** Asks the user first, as for `@Tool`. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- a remote's input has no type
  confirm?: Confirmation<any>;
}

/** All the rules for one tool. The decorators stay in groups, one from the entry and one from each override. */
export type ToolRules = Omit<ToolOverride, 'decorators'> & { decorators: Decorators[] };

export const accessOptions = { scopes: commonOptions.scopes, decorators: z.array(aFunction).optional() };

const overrideOption = options({
  ...accessOptions,
  name: toolName,
  description: z.string(),
  fixed: z.record(z.string(), z.unknown()),
  confirm: confirmOption,
}).partial();

export const toolOverridesOption = z.record(z.string().min(1), overrideOption).superRefine((all, context) => {
  const taken = new Set<string>();
  for (const [key, { name }] of Object.entries(all)) {
    if (name === undefined) continue;
    const refuse = (message: string): void =>
      context.addIssue({ code: 'custom', path: [key, 'name'], message });
    if (picomatch.scan(key).isGlob)
      refuse("a glob may match several tools. Give the name under one tool's own");
    else if (taken.has(name)) refuse(`another tool has the name ${quote(name)} already. Change one`);
    taken.add(name);
  }
});

/**
 * Makes the function that gives all the rules for one tool. Restrictions add up. Where two overrides set one thing,
 * that under the tool's own name wins, and otherwise the first.
 */
export function rulesOf(server: AccessRules & { tools?: ToolOverrides }): (name?: string) => ToolRules {
  const overrides = Object.entries(server.tools ?? {}).map(([pattern, override]) => ({
    pattern,
    override,
    matches: selection({ include: [pattern] }),
  }));
  return (name) => {
    const matching = overrides.filter(({ matches }) => name !== undefined && matches(name));
    const inOrder = matching.map(({ override }) => override);
    const own = matching.find(({ pattern }) => pattern === name)?.override;
    const byPrecedence = own ? [own, ...inOrder] : inOrder;
    return {
      name: own?.name,
      description: byPrecedence.find(({ description }) => description !== undefined)?.description,
      scopes: [...new Set([server, ...inOrder].flatMap(({ scopes = [] }) => scopes))],
      decorators: [server, ...inOrder].flatMap(({ decorators }) => (decorators?.length ? [decorators] : [])),
      fixed: Object.fromEntries(
        [...byPrecedence].reverse().flatMap(({ fixed = {} }) => Object.entries(fixed)),
      ),
      confirm: anyOf(inOrder.flatMap(({ confirm }) => confirm || [])),
    };
  };
}

/** The user is asked if any of them wants it, in the words of the first that does. */
function anyOf(wanted: Confirmation<never>[]): Confirmation<unknown> | undefined {
  if (wanted.length <= 1) return wanted[0] as Confirmation<unknown> | undefined;
  return async (input, context) => {
    for (const confirm of wanted) {
      const question = typeof confirm === 'function' ? await confirm(input as never, context) : confirm;
      if (question !== false) return question;
    }
    return false;
  };
}
