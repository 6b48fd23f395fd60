use std::path::{Path, PathBuf};

use vlm::core::Rng;
use vlm::image::{Rgb, RgbImage};

const SIDE: u32 = 128;

/// Draws six tiles each that are clean, scratched and stained, into folders of `root`.
pub fn draw(root: &Path) -> anyhow::Result<PathBuf> {
    let rng = &mut Rng::with_seed(0);
    for class in ["OK", "NG_01", "NG_02"] {
        std::fs::create_dir_all(root.join(class))?;
        for index in 0..6 {
            let ground = [(); 3].map(|()| rng.u8(150..210));
            let ([centre_x, centre_y], (sine, cosine)) =
                ([(); 2].map(|()| 32.0 + 64.0 * rng.f32()), (3.0 * rng.f32()).sin_cos());
            let tile = RgbImage::from_fn(SIDE, SIDE, |x, y| {
                let (x, y) = (x as f32 - centre_x, y as f32 - centre_y);
                let is_flawed = match class {
                    "NG_01" => (x * sine - y * cosine).abs() < 1.0 && x.hypot(y) < 40.0,
                    "NG_02" => x.hypot(y) < 8.0 + 4.0 * rng.f32(),
                    _ => false,
                };
                let grain = rng.u8(..30);
                Rgb(ground.map(|level| if is_flawed { level / 3 } else { level } + grain))
            });
            tile.save(root.join(class).join(format!("{index}.png")))?;
        }
    }
    Ok(root.into())
}
