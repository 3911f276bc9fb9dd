import type { Tool } from '@modelcontextprotocol/client';
import type { ToolCallback } from '../../tool/tool.types.js';

/** What has become of one entry of a server's list. Equal entries have the same `digest`. */
export type RemoteTool = { readonly digest: string } & (
  | { readonly listed: Tool; readonly callback: ToolCallback; readonly withheld?: undefined }
  | { readonly listed?: undefined; readonly callback?: undefined; readonly withheld: string }
);

/** One state of a server's list. It never changes, so all users who list the same tools can share it. */
export class ToolList {
  readonly callbacks: readonly ToolCallback[];
  /** The names of the withheld tools, each with the reason. */
  readonly withheld: readonly [string, string][];
  private byRegistryName?: Map<string, ToolCallback>;

  /** @param listed By the server's own names. The withheld tools are in it, and the unselected ones are not. */
  constructor(readonly listed: ReadonlyMap<string, RemoteTool> = new Map()) {
    this.callbacks = [...listed.values()].flatMap(({ callback }) => callback ?? []);
    this.withheld = [...listed].flatMap(([name, { withheld }]) => (withheld ? [[name, withheld]] : []));
  }

  /** By its name in the registry. */
  get(name: string): ToolCallback | undefined {
    return (this.byRegistryName ??= new Map(this.callbacks.map((tool) => [tool.name, tool]))).get(name);
  }
}
