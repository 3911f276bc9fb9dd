import { createParamDecorator, Injectable, SetMetadata } from '@nestjs/common';
import { APP_GUARD, Reflector } from '@nestjs/core';
import { AuthGuard, PassportStrategy } from '@nestjs/passport';
import { SignJWT } from 'jose';
import passportJwt from 'passport-jwt';

// What a team has before it imports the module. Nothing here knows about MCP.
const SECRET = 'a secret that is only for these tests';

export const Public = () => SetMetadata('public', true);
export const Roles = (...roles) => SetMetadata('roles', roles);
export const CurrentUser = createParamDecorator((_data, context) => context.switchToHttp().getRequest().user);

@Injectable()
class JwtStrategy extends PassportStrategy(passportJwt.Strategy) {
  constructor() {
    super({ jwtFromRequest: passportJwt.ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: SECRET });
  }

  validate({ sub, roles }) {
    return { id: sub, roles };
  }
}

@Injectable()
class JwtGuard extends AuthGuard('jwt') {
  constructor(private readonly reflector: Reflector) {
    super();
  }

  canActivate(context) {
    return (
      this.reflector.getAllAndOverride('public', [context.getHandler(), context.getClass()]) ||
      super.canActivate(context)
    );
  }
}

@Injectable()
class RolesGuard {
  constructor(private readonly reflector: Reflector) {}

  canActivate(context) {
    if (context.getType() !== 'http') return true;
    const roles = this.reflector.get('roles', context.getHandler());
    return !roles || roles.some((role) => context.switchToHttp().getRequest().user?.roles.includes(role));
  }
}

export const AUTH = [
  JwtStrategy,
  { provide: APP_GUARD, useClass: JwtGuard },
  { provide: APP_GUARD, useClass: RolesGuard },
];

export async function as(sub, ...roles) {
  const token = await new SignJWT({ sub, roles })
    .setProtectedHeader({ alg: 'HS256' })
    .sign(Buffer.from(SECRET));
  return { headers: { authorization: `Bearer ${token}` } };
}
