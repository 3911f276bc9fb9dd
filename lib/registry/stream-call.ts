import { Observable } from 'rxjs';
import type { CallOptions, ToolProgress, ToolResult } from '../call/call.types.js';
import { watchSignal } from '../support/waiting.js';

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
