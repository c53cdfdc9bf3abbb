// Copies to, from and within a device. They gather in one batch until something must follow them.
// Host memory goes through two staging buffers in turn, so both sides can work at once.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

enum {
  STAGING_BYTES = 4 << 20,
  REGIONS = 128,   // In one command.
  SMALL_GAP = 256, // Between rows: quicker to download than to skip.
};

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static int64_t span(const weft_rows *rows, int64_t pitch) {
  return ((rows->rows - 1) * pitch) + rows->bytes;
}

static void copy_on_host(const weft_rows *rows) {
  char *target = (char *)(uintptr_t)rows->target;             // NOLINT(performance-no-int-to-ptr)
  const char *source = (const char *)(uintptr_t)rows->source; // NOLINT(performance-no-int-to-ptr)
  for (int64_t i = 0; i < rows->rows; i++)
    memcpy(target + (i * rows->target_pitch), source + (i * rows->source_pitch),
           (size_t)rows->bytes);
}

// ---- The batch

// `rows` has device addresses.
static bool record(weft_gpu_link *link, weft_direction direction, weft_rows rows) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_place source, target;
  if (!weft_vk_find(link, rows.source, span(&rows, rows.source_pitch), &source) ||
      !weft_vk_find(link, rows.target, span(&rows, rows.target_pitch), &target))
    return false;
  if (!vk->copying) {
    vk->copying = weft_vk_begin(link);
    if (!vk->copying) return false;
  } else if (direction != vk->last_direction || direction == WEFT_ON_DEVICE) {
    weft_vk_barrier(vk, vk->copying, VK_PIPELINE_STAGE_TRANSFER_BIT,
                    VK_PIPELINE_STAGE_TRANSFER_BIT);
  }
  vk->last_direction = direction;

  VkBufferCopy regions[REGIONS];
  for (int64_t row = 0; row < rows.rows;) {
    uint32_t count = 0;
    for (; count < REGIONS && row < rows.rows; row++)
      regions[count++] = (VkBufferCopy){source.offset + (row * rows.source_pitch),
                                        target.offset + (row * rows.target_pitch), rows.bytes};
    vk->CmdCopyBuffer(vk->copying->commands, source.buffer, target.buffer, count, regions);
  }
  return true;
}

WEFT_INTERNAL bool weft_vk_send_copies(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_batch *batch = vk->copying;
  if (!batch) return true;
  vk->copying = NULL;
  weft_vk_staging *staging = &vk->staging[vk->current_staging];
  // The program may have mapped a buffer that it wrapped.
  if (staging->download_count || weft_vk_device_of(link)->wrapped)
    weft_vk_barrier(vk, batch, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
  bool sent = weft_vk_end(link, batch) && weft_vk_send(link, batch);
  staging->serial = vk->submitted;
  if (!sent) staging->download_count = 0;
  vk->losses += !sent;
  return sent;
}

// ---- Staging

static bool empty_staging(weft_gpu_link *link, weft_vk_staging *staging) {
  bool finished = !staging->used || weft_vk_finish(link, staging->serial);
  for (int i = 0; finished && i < staging->download_count; i++)
    copy_on_host(&staging->downloads[i]);
  weft_vk(link)->losses += !finished && staging->download_count;
  staging->download_count = 0;
  if (finished) staging->used = 0; // Otherwise the device may still be working there.
  return finished;
}

WEFT_INTERNAL bool weft_vk_finish_copies(weft_gpu_link *link) {
  weft_vk_session *vk = weft_vk(link);
  bool good = weft_vk_send_copies(link);
  good &= empty_staging(link, &vk->staging[!vk->current_staging]);
  good &= empty_staging(link, &vk->staging[vk->current_staging]);
  return good;
}

// A staging buffer with at least this much room. Null on failure.
static weft_vk_staging *open_staging(weft_gpu_link *link, int64_t bytes) {
  weft_vk_session *vk = weft_vk(link);
  weft_vk_staging *staging = &vk->staging[vk->current_staging];
  if (staging->used + bytes > STAGING_BYTES || staging->download_count == WEFT_VK_MOST_DOWNLOADS) {
    if (!weft_vk_send_copies(link)) return NULL;
    vk->current_staging = !vk->current_staging;
    staging = &vk->staging[vk->current_staging];
    if (!empty_staging(link, staging)) return NULL;
  }
  if (!staging->place.address &&
      !weft_vk_allocate(link, WEFT_VK_HEAP_STAGING, STAGING_BYTES, &staging->place))
    return NULL;
  return staging;
}

// `piece` fits the staging buffer with its rows `pitch` apart there.
static bool copy_piece(weft_gpu_link *link, weft_direction direction, weft_vk_staging *staging,
                       weft_rows piece, int64_t pitch) {
  bool upload = direction == WEFT_UPLOAD;
  uint64_t on_host = (uintptr_t)(staging->place.host + staging->used);
  uint64_t on_device = staging->place.address + (uint64_t)staging->used;
  weft_rows in = piece, out = piece;
  in.target = upload ? on_host : on_device;
  out.source = upload ? on_device : on_host;
  in.target_pitch = out.source_pitch = pitch;

  weft_rows transfer = upload ? out : in;
  if (transfer.source_pitch == transfer.target_pitch) {
    transfer.bytes = span(&transfer, pitch);
    transfer.rows = 1;
  }
  if (!record(link, direction, transfer)) return false;
  staging->used += (span(&piece, pitch) + 63) & ~63;
  if (upload) {
    copy_on_host(&in);
  } else {
    staging->downloads[staging->download_count++] = out;
  }
  return true;
}

// No row is longer than a staging buffer.
static bool copy_rows(weft_gpu_link *link, weft_direction direction, weft_rows rest) {
  bool with_gaps =
      direction == WEFT_DOWNLOAD && rest.rows > 1 && rest.source_pitch - rest.bytes <= SMALL_GAP;
  int64_t pitch = with_gaps ? rest.source_pitch : rest.bytes;
  while (rest.rows) {
    weft_vk_staging *staging = open_staging(link, rest.bytes);
    if (!staging) return false;
    weft_rows piece = rest;
    piece.rows = least(rest.rows, ((STAGING_BYTES - staging->used - rest.bytes) / pitch) + 1);
    if (!copy_piece(link, direction, staging, piece, pitch)) return false;
    rest.source += piece.rows * rest.source_pitch;
    rest.target += piece.rows * rest.target_pitch;
    rest.rows -= piece.rows;
  }
  return true;
}

WEFT_INTERNAL bool weft_vk_copy(weft_gpu_link *link, weft_direction direction,
                                const weft_rows *rows) {
  if (rows->bytes <= 0 || rows->rows <= 0) return true;
  if (direction == WEFT_ON_DEVICE) return record(link, direction, *rows);
  for (int64_t at = 0; at < rows->bytes; at += STAGING_BYTES) {
    weft_rows column = *rows;
    column.source += at;
    column.target += at;
    column.bytes = least(rows->bytes - at, STAGING_BYTES);
    if (copy_rows(link, direction, column)) continue;
    // The caller may now free its memory, so nothing may be left to write there.
    weft_gpu_link quiet = *link;
    weft_vk_finish_copies(&quiet);
    return false;
  }
  return true;
}
