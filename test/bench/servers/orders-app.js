// A route as real apps have them: behind a global guard, `ValidationPipe` and interceptor, with a DTO.
import { Body, Controller, HttpCode, Param, ParseIntPipe, Post, ValidationPipe } from '@nestjs/common';
import { IsInt } from 'class-validator';
import { map } from 'rxjs';
import { addMethod } from './workload.js';

export function dtoOf(fields) {
  class AddDto {}
  for (const field of fields) IsInt()(AddDto.prototype, field);
  return AddDto;
}

/** `count` routes, ten to a controller, each with a DTO of its own. `mark` gives one more decorator for each. */
export function ordersControllers(count, mark) {
  return Array.from({ length: count / 10 }, (_, group) => {
    class OrdersController {}
    for (let index = group * 10; index < group * 10 + 10; index++) {
      const decorators = [Post(`add${index}/:a`), HttpCode(200), ...(mark ? [mark(`add${index}`)] : [])];
      const handler = (a, { b }) => ({ sum: a + b });
      const types = [Number, dtoOf(['b', 'c', 'd'])];
      addMethod(
        OrdersController,
        `add${index}`,
        handler,
        decorators,
        [Param('a', ParseIntPipe), Body()],
        types,
      );
    }
    Controller('orders')(OrdersController);
    return OrdersController;
  });
}

export function addEnhancers(app) {
  app.useGlobalGuards({
    canActivate: (context) =>
      context.getType() === 'rpc' ||
      context.switchToHttp().getRequest().headers['content-type'] !== undefined,
  });
  app.useGlobalPipes(new ValidationPipe({ whitelist: true, transform: true }));
  app.useGlobalInterceptors({ intercept: (_context, next) => next.handle().pipe(map((value) => value)) });
}
