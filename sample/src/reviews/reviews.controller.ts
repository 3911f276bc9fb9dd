import { Controller, Get, ParseFilePipe, Post, UploadedFile, UseInterceptors } from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';

const OPINIONS = ['Too bitter for me.', 'Good value.', 'Lovely, and it arrived the next day.'];

/** A REST controller that knows nothing of MCP. The `routes` option in `app.module.ts` makes tools of it. */
@Controller('reviews')
export class ReviewsController {
  private readonly reviews = Array.from({ length: 3000 }, (_, index) => ({
    id: index + 1,
    text: OPINIONS[index % OPINIONS.length],
  }));

  /** Far too long for a model, which gets it in parts. */
  @Get()
  list(): object[] {
    return this.reviews;
  }

  @Post('import')
  @UseInterceptors(FileInterceptor('file', { limits: { fileSize: 100_000 } }))
  import(@UploadedFile(new ParseFilePipe()) file: { originalname: string; buffer: Buffer }): object {
    const lines = file.buffer.toString().split(/\r?\n/).filter(Boolean);
    for (const text of lines) this.reviews.push({ id: this.reviews.length + 1, text });
    return { file: file.originalname, imported: lines.length };
  }
}
