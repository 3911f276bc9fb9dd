import type { Confirmation } from '../../call/call.types.js';
import type { Decorators } from '../../call/operation.js';
import { selection } from '../../tool/tool-filter.js';
import type { AccessRules, ToolOverride, ToolOverrides } from '../server-entry.js';

/** All the rules for one tool. The decorators stay in groups, one from the entry and one from each override. */
export type ToolRules = Omit<ToolOverride, 'decorators'> & { decorators: Decorators[] };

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
