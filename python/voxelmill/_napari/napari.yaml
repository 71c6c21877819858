name: voxelmill
display_name: voxelmill
categories: [IO, Image Processing, Segmentation]
contributions:
  commands:
    - id: voxelmill.read
      title: Open lazily
      python_name: voxelmill._napari.reader:reader_for
    - id: voxelmill.open
      title: Open
      python_name: voxelmill._napari.opener:Opener
    - id: voxelmill.filters
      title: Filters
      python_name: voxelmill._napari.widgets:Filters
    - id: voxelmill.light_sheet
      title: Light sheet
      python_name: voxelmill._napari.widgets:LightSheet
    - id: voxelmill.esrrf
      title: eSRRF
      python_name: voxelmill._napari.widgets:Esrrf
    - id: voxelmill.segmentation
      title: Segmentation
      python_name: voxelmill._napari.widgets:Segmentation
    - id: voxelmill.experiment
      title: Light-sheet experiment
      python_name: voxelmill._napari.experiment:Experiment
    - id: voxelmill.stitching
      title: Stitching
      python_name: voxelmill._napari.mosaics:Stitching
    - id: voxelmill.registration
      title: Registration
      python_name: voxelmill._napari.registration:Registration
    - id: voxelmill.spots
      title: Spots
      python_name: voxelmill._napari.spots:Spots
    - id: voxelmill.measurements
      title: Measurements
      python_name: voxelmill._napari.table:Measurements
    - id: voxelmill.batch
      title: Batch
      python_name: voxelmill._napari.batch:Batch
  readers:
    - command: voxelmill.read
      accepts_directories: true
      filename_patterns: [
        "*.tif", "*.tiff", "*.btf", "*.companion.ome", "*.czi", "*.nd2", "*.lif", "*.lsm", "*.stk",
        "*.dv", "*.mrc", "*.oir", "*.oib", "*.oif", "*.vsi", "*.nd", "*.svs", "*.ndpi", "*.qptiff",
        "*.nrrd", "*.nii", "*.nii.gz", "*.h5", "*.hdf5", "*.n5", "*.xml", "*.zarr.zip",
        "*.ims", "*.npy", "*.zarr", "*.zarr/*",
      ]
  widgets:
    - command: voxelmill.open
      display_name: Open
    - command: voxelmill.filters
      display_name: Filters
    - command: voxelmill.light_sheet
      display_name: Light sheet
    - command: voxelmill.esrrf
      display_name: eSRRF
    - command: voxelmill.segmentation
      display_name: Segmentation
    - command: voxelmill.experiment
      display_name: Light-sheet experiment
    - command: voxelmill.stitching
      display_name: Stitching
    - command: voxelmill.registration
      display_name: Registration
    - command: voxelmill.spots
      display_name: Spots
    - command: voxelmill.measurements
      display_name: Measurements
    - command: voxelmill.batch
      display_name: Batch
