- {MinimumRequiredVersion: 4.33.0}
- aquavanjaram
- gfx942
- [Device 0049]
- ActivationType: hipblaslt_all
  Batched: true
  ComputeDataType: 0
  DataType: 4
  DataTypeA: 11
  DestDataType: 7
  TransposeA: true
  TransposeB: false
  UseBeta: true
  UseBias: 1
  UseE: true
  UseScaleAB: Scalar
- - 1LDSBuffer: 1
    DepthU: 64
    GlobalSplitU: 1
    LdsNumElements: 9000
    MIWaveGroup: [2, 1]
    MacroTile0: 96
    MacroTile1: 32
    MatrixInstruction: [16, 16, 16, 1]
    PrefetchGlobalRead: 2
    PrefetchLocalRead: 1
    SolutionIndex: 0
    StaggerU: 8
    StorePriorityOpt: false
    WorkGroupMapping: 4
  - DepthU: 32
    GlobalSplitU: 3
    MIWaveGroup: [1, 2]
    MacroTile0: 32
    MacroTile1: 64
    MatrixInstruction: [32, 32, 8, 1]
    SolutionIndex: 1
    WorkGroupMapping: 6
- [2, 3, 0, 1]
- - - [4096, 4096, 1, 512]
    - [0, 0.0]
  - - [32, 64, 1, 8192]
    - [1, 0.0]
- null
