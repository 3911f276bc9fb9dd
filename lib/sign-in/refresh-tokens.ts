import type { Seal } from '../support/seal.js';

/** What a refresh token says. */
interface Refresh {
  readonly grantId: string;
  /** How many refresh tokens of that grant came before it. */
  readonly rotations: number;
}

const PLACE = 'refresh token';

/**
 * A refresh token is its grant and its number, sealed, and is not stored. To know an old one when it comes back, the
 * store would otherwise have to keep every token that it has replaced.
 */
export class RefreshTokens {
  constructor(private readonly seal: Seal) {}

  /** In the URL form of base64, since not every client escapes what it posts. Node reads either form. */
  write(refresh: Refresh): string {
    return this.seal.seal(PLACE, refresh).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
  }

  read(token: string): Refresh | undefined {
    return this.seal.open<Refresh>(PLACE, token);
  }
}
