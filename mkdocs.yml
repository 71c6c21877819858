site_name: voxelmill
site_dir: target/site
strict: true
hooks: [scripts/site_hooks.py]
validation:
  anchors: info
theme:
  name: mkdocs
  highlightjs: false
