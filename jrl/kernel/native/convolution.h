// A convolution, as the product of its patches and a matrix. Each row of x and y is one image.
#pragma once

#include "layers.h"

namespace jrl {

// A patch is a run of values from each of its lines, in the image with its padding.
class Patches {
 public:
  explicit Patches(const Pass& p)
      : routines_(p.routines),
        w_(p.window),
        height_(std::max(w_.top + w_.height, (w_.rows - 1) * w_.down + w_.tall)),
        width_(std::max(w_.left + w_.width, (w_.columns - 1) * w_.across + w_.wide)) {
    runs_.reserve(w_.rows * w_.columns * w_.tall);
    for (Index row = 0; row < w_.rows; row++) {
      for (Index column = 0; column < w_.columns; column++) {
        for (Index line = row * w_.down; line < row * w_.down + w_.tall; line++) {
          runs_.push_back((line * width_ + column * w_.across) * w_.channels);
        }
      }
    }
  }

  // Return a row for each pixel of each image.
  Matrix cut(Matrix images) const {
    const Matrix patches =
        scratch(kPatches, images.rows * w_.rows * w_.columns, w_.tall * w_.wide * w_.channels);
    const Matrix padded = this->padded();
    const bool has_padding = size(padded) > images.columns;
    if (has_padding) clear(padded);
    for (Index image = 0; image < images.rows; image++) {
      if (has_padding) routines_.copy(within(padded), lines(images, image));
      routines_.gather(runs(patches, image), has_padding ? padded.data : images.at(image),
                       runs_.data());
    }
    return patches;
  }

  // The transpose of `cut`.
  void sum(Matrix patches, Matrix images) const {
    const Matrix padded = this->padded();
    for (Index image = 0; image < images.rows; image++) {
      const Matrix from = runs(patches, image);
      clear(padded);
      for (Index run = 0; run < from.rows; run++) {
        routines_.add(rows_of(padded.data + runs_[run], 1, from.columns), from.slice(run, 1));
      }
      routines_.copy(lines(images, image), within(padded));
    }
  }

 private:
  Matrix padded() const { return scratch(kImage, height_, width_ * w_.channels); }
  Matrix within(Matrix padded) const {
    return padded.slice(w_.top, w_.height).strip(w_.left * w_.channels, w_.width * w_.channels);
  }
  Matrix lines(Matrix images, Index image) const {
    return rows_of(images.at(image), w_.height, w_.width * w_.channels);
  }
  Matrix runs(Matrix patches, Index image) const {
    return rows_of(patches.at(image * w_.rows * w_.columns), runs_.size(), w_.wide * w_.channels);
  }

  const Routines& routines_;
  const Window w_;
  const Index height_, width_;
  std::vector<Index> runs_;
};

// A few images at a time go through the dense layer that their patches amount to.
inline void convolve(const Pass& whole) {
  const Patches patches(whole);
  const Index each = whole.window.rows * whole.window.columns, outputs = whole.weights.columns;
  in_blocks(whole, std::max<Index>(1, 192 / each), [&](const Pass& images) {
    Pass pixels = images;
    pixels.x = patches.cut(images.x);
    for (Matrix* m : {&pixels.y, &pixels.dy}) *m = rows_of(m->data, pixels.x.rows, outputs);
    if (!images.dy.data) return dense(pixels);
    // Their gradient overwrites the patches, once that of the weights is done with them.
    if (images.dx.data) pixels.dx = pixels.x;
    dense_block_back(pixels);
    if (images.dx.data) patches.sum(pixels.dx, images.dx);
  });
}

}  // namespace jrl
