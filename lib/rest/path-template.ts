/** One form of a path, with no optional part left in it. */
export class PathTemplate {
  /** Several values share a segment, as in `:name.:type`, so a router may split it in the wrong place. */
  readonly isAmbiguous: boolean;
  private readonly texts: readonly string[];

  /** `texts` are the parts before, between and after the values that `names` stand for. */
  constructor(
    readonly path: string,
    readonly names: readonly string[],
    texts: readonly string[],
  ) {
    this.isAmbiguous = texts.slice(1, -1).some((between) => !between.includes('/'));
    this.texts = texts.map((text) => text.replace(/[^!-~]+/g, encodeURI));
  }

  /** Puts in values that are encoded already. Without values, it gives a path that no literal route has. */
  fill(values?: Readonly<Record<string, string>>): string {
    return this.names.reduce(
      (path, name, index) => path + (values?.[name] ?? '%00') + this.texts[index + 1],
      this.texts[0] as string,
    );
  }
}
