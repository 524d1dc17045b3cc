// A convolution, as the product of its patches and a matrix. Each row of x and y is one image.
#pragma once

#include "layers.h"

namespace jrl {

// An image with its padding, as a row for each line, and the part of that which is the image.
struct Padded {
  Matrix whole, inner;

  explicit Padded(const Window w) {
    const Index height = std::max(w.top + w.height, (w.rows - 1) * w.down + w.tall);
    const Index width = std::max(w.left + w.width, (w.columns - 1) * w.across + w.wide);
    whole = scratch(kImage, height, width * w.channels);
    inner = {whole.at(w.top, w.left * w.channels), w.height, w.width * w.channels, whole.down, 1};
  }
};

// Call `visit(in_patches, in_image)` for each line of the patches of each row of pixels.
template <typename Visit>
void each_line(const Window w, Matrix patches, Matrix lines, Visit visit) {
  const Index run = w.wide * w.channels;
  for (Index row = 0; row < w.rows; row++) {
    for (Index line = 0; line < w.tall; line++) {
      visit(Matrix{patches.at(row * w.columns, line * run), w.columns, run, patches.down, 1},
            Matrix{lines.at(row * w.down + line), w.columns, run, w.across * w.channels, 1});
    }
  }
}

inline Matrix patches_of(const Pass& p, Matrix images) {
  const Window w = p.window;
  const Padded padded(w);
  const Index pixels = w.rows * w.columns;
  const Matrix patches = scratch(kPatches, images.rows * pixels, p.weights.rows);
  const bool has_padding = size(padded.whole) > size(padded.inner);
  if (has_padding) clear(padded.whole);
  for (Index image = 0; image < images.rows; image++) {
    const Matrix lines = rows_of(images.at(image), w.height, w.width * w.channels);
    if (has_padding) p.routines.copy(padded.inner, lines);
    each_line(w, patches.slice(image * pixels, pixels), has_padding ? padded.whole : lines,
              p.routines.copy);
  }
  return patches;
}

// The transpose of `patches_of`.
inline void sum_patches(const Pass& p, Matrix patches, Matrix images) {
  const Window w = p.window;
  const Padded padded(w);
  for (Index image = 0, pixels = w.rows * w.columns; image < images.rows; image++) {
    clear(padded.whole);
    each_line(w, patches.slice(image * pixels, pixels), padded.whole,
              [&](Matrix from, Matrix to) { p.routines.add(to, from); });
    p.routines.copy(rows_of(images.at(image), w.height, w.width * w.channels), padded.inner);
  }
}

// Call `visit(block, pixels)` for a few images at a time, and the dense layer that they amount to.
template <typename Visit>
void by_pixels(const Pass& whole, Visit visit) {
  const Index each = whole.window.rows * whole.window.columns, outputs = whole.weights.columns;
  in_blocks(whole, std::max<Index>(1, 192 / each), [&](const Pass& block) {
    Pass pixels = block;
    pixels.x = patches_of(block, block.x);
    for (Matrix* m : {&pixels.y, &pixels.dy}) *m = rows_of(m->data, pixels.x.rows, outputs);
    // Their gradient overwrites the patches, once that of the weights is done with them.
    if (pixels.dx.data) pixels.dx = pixels.x;
    visit(block, pixels);
  });
}

inline void convolve(const Pass& whole) {
  by_pixels(whole, [](const Pass&, const Pass& pixels) { dense(pixels); });
}

inline void convolve_back(const Pass& whole) {
  by_pixels(whole, [](const Pass& block, const Pass& pixels) {
    dense_block_back(pixels);
    if (block.dx.data) sum_patches(block, pixels.dx, block.dx);
  });
}

}  // namespace jrl
