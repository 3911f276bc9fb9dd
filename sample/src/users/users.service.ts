import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { Injectable } from '@nestjs/common';

const SALT = randomBytes(16);
const hashOf = (password: string): Promise<Buffer> =>
  promisify<string, Buffer, number, Buffer>(scrypt)(password, SALT, 32);

/** The shop's own login. A real app has its users in a database. */
@Injectable()
export class UsersService {
  private readonly hashes = new Map([
    ['customer', hashOf('green tea')],
    ['staff', hashOf('black tea')],
  ]);

  /** The user's id, if the password is right. */
  async check(username: string, password: string): Promise<string | undefined> {
    const [given, known] = await Promise.all([hashOf(password), this.hashes.get(username)]);
    return known && timingSafeEqual(given, known) ? username : undefined;
  }
}
