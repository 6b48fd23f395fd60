use std::path::Path;

const FRAMES: u32 = 12;

/// Writes a class for each of some bundled photos, with one clip that pans across it, as a folder of frames.
pub fn film(root: &Path) -> anyhow::Result<&Path> {
    let photos = Path::new(env!("CARGO_MANIFEST_DIR")).join("../retrieval/photos");
    for name in ["astronaut", "cat", "coffee", "rocket"] {
        let (photo, clip) = (vlm::image::open(photos.join(format!("{name}.jpg")))?, root.join(name).join("pan"));
        std::fs::create_dir_all(&clip)?;
        let width = photo.width() * 2 / 3;
        for frame in 0..FRAMES {
            let left = (photo.width() - width) * frame / (FRAMES - 1);
            photo.crop_imm(left, 0, width, photo.height()).save(clip.join(format!("{frame}.png")))?;
        }
    }
    Ok(root)
}
