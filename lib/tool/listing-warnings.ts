import { LOCAL } from '../call/call.types.js';
import type { Operation } from '../call/operation.js';

const NAMES_IN_WARNING = 20;

/** Warnings about what a model would have to guess of the app's own tools. */
export function listingWarnings(operations: readonly Operation[]): string[] {
  const tools = operations.filter(({ kind, definition }) => kind === 'tool' && definition.source === LOCAL);
  const undescribed = tools
    .filter(({ definition }) => !definition.description)
    .map(({ definition }) => definition.name);
  const untyped = tools.flatMap(({ definition, input }) =>
    (input.untyped ?? []).map((field) => `${definition.name} (${field})`),
  );
  return [
    undescribed.length > 0 &&
      `A model will have to guess what these tools do, since they have no description: ${some(undescribed)}. Add one to the decorator, or on a route use @ApiOperation.`,
    untyped.length > 0 &&
      `A model will have to guess at these fields, since they have no known type: ${some(untyped)}. Add a rule such as @IsString(), or @ApiProperty({ type }).`,
  ].filter((warning) => warning !== false);
}

function some(names: string[]): string {
  const more = names.length - NAMES_IN_WARNING;
  return names.slice(0, NAMES_IN_WARNING).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
