import { Observable } from 'rxjs';
import type { CallOptions, ToolProgress, ToolResult } from '../call/call.types.js';
import { watchSignal } from '../support/waiting.js';

/** The `input` and `output` of remote tools, by name. The file that `nestjs-mcp-tools sync` writes fills it in. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- declarations are merged into it
export interface RemoteToolTypes {}

// These are lookup tables, since conditional types would refuse every call whose name is a type parameter.
type ArgumentsByName = {
  [Name in keyof RemoteToolTypes]: RemoteToolTypes[Name] extends { input: infer Input }
    ? Record<never, never> extends Input
      ? [args?: Input, options?: CallOptions]
      : [args: Input, options?: CallOptions]
    : never;
} & ForOtherNames<[args?: unknown, options?: CallOptions]>;

type ResultsByName = {
  [Name in keyof RemoteToolTypes]: RemoteToolTypes[Name] extends { output: infer Output }
    ? ToolResult & { structuredContent: Output }
    : ToolResult;
} & ForOtherNames<ToolResult>;

/** A name such as `valueOf` would otherwise find the method that every object has. */
// eslint-disable-next-line @typescript-eslint/no-wrapper-object-types -- only its keys are used
type ForOtherNames<Value> = Record<string, Value> & Record<keyof Object, Value>;

/** What follows the name in a call: the tool's arguments and the options. Checked for a tool that has been synced. */
export type ToolCallParameters<Name extends string> = ArgumentsByName[Name];

/** A tool's result. Its `structuredContent` has a type if the tool has been synced, and has an `outputSchema`. */
export type ToolResultOf<Name extends string> = ResultsByName[Name];

/** What `registry.stream` emits: any progress, then the result. */
export type ToolEvent = ({ type: 'progress' } & ToolProgress) | { type: 'result'; result: ToolResult };

/** Makes the call for each subscription, and cancels it when that ends. */
export function streamCall(
  call: (options: CallOptions) => Promise<ToolResult>,
  options: CallOptions,
): Observable<ToolEvent> {
  return new Observable((subscriber) => {
    const controller = new AbortController();
    const { signal } = options;
    if (signal) subscriber.add(watchSignal(signal, () => controller.abort(signal.reason)));
    const onProgress = (progress: ToolProgress): void => {
      subscriber.next({ type: 'progress', ...progress });
      return options.onProgress?.(progress);
    };
    call({ ...options, signal: controller.signal, onProgress }).then(
      (result) => {
        subscriber.next({ type: 'result', result });
        subscriber.complete();
      },
      (error: unknown) => subscriber.error(error),
    );
    return () => controller.abort();
  });
}
