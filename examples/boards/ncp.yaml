# A board file for `ddcos agent --sdk syncd://...`; docs/reference/platforms.md explains each key.
# The lanes and core ports are made up. Take a real board's from its vendor's configuration file.
platform: ncp-36x200g
serial: EXAMPLE-NCP
sai-version: 1.17.5
fabric-lanes: [
  [256, 257, 258, 259], [260, 261, 262, 263], [264, 265, 266, 267], [268, 269, 270, 271],
  [272, 273, 274, 275], [276, 277, 278, 279], [280, 281, 282, 283], [284, 285, 286, 287],
  [288, 289, 290, 291], [292, 293, 294, 295], [296, 297, 298, 299], [300, 301, 302, 303],
  [304, 305, 306, 307], [308, 309, 310, 311], [312, 313, 314, 315], [316, 317, 318, 319],
  [320, 321, 322, 323], [324, 325, 326, 327], [328, 329, 330, 331], [332, 333, 334, 335],
  [336, 337, 338, 339], [340, 341, 342, 343], [344, 345, 346, 347], [348, 349, 350, 351],
  [352, 353, 354, 355], [356, 357, 358, 359], [360, 361, 362, 363], [364, 365, 366, 367],
  [368, 369, 370, 371], [372, 373, 374, 375], [376, 377, 378, 379], [380, 381, 382, 383],
  [384, 385, 386, 387], [388, 389, 390, 391], [392, 393, 394, 395], [396, 397, 398, 399],
  [400, 401, 402, 403], [404, 405, 406, 407], [408, 409, 410, 411], [412, 413, 414, 415],
]
cpu: {core: 0, core-port: 0, speed-gbps: 10}
recycle: {lanes: [221], core: 1, core-port: 221, speed-gbps: 10}
ports:
  eth1: {lanes: [0, 1, 2, 3], core: 0, core-port: 1, speed-gbps: 200}
  eth2: {lanes: [4, 5, 6, 7], core: 0, core-port: 2, speed-gbps: 200}
  eth3: {lanes: [8, 9, 10, 11], core: 0, core-port: 3, speed-gbps: 200}
  eth4: {lanes: [12, 13, 14, 15], core: 0, core-port: 4, speed-gbps: 200}
  eth5: {lanes: [16, 17, 18, 19], core: 0, core-port: 5, speed-gbps: 200}
  eth6: {lanes: [20, 21, 22, 23], core: 0, core-port: 6, speed-gbps: 200}
  eth7: {lanes: [24, 25, 26, 27], core: 0, core-port: 7, speed-gbps: 200}
  eth8: {lanes: [28, 29, 30, 31], core: 0, core-port: 8, speed-gbps: 200}
  eth9: {lanes: [32, 33, 34, 35], core: 0, core-port: 9, speed-gbps: 200}
  eth10: {lanes: [36, 37, 38, 39], core: 0, core-port: 10, speed-gbps: 200}
  eth11: {lanes: [40, 41, 42, 43], core: 0, core-port: 11, speed-gbps: 200}
  eth12: {lanes: [44, 45, 46, 47], core: 0, core-port: 12, speed-gbps: 200}
  eth13: {lanes: [48, 49, 50, 51], core: 0, core-port: 13, speed-gbps: 200}
  eth14: {lanes: [52, 53, 54, 55], core: 0, core-port: 14, speed-gbps: 200}
  eth15: {lanes: [56, 57, 58, 59], core: 0, core-port: 15, speed-gbps: 200}
  eth16: {lanes: [60, 61, 62, 63], core: 0, core-port: 16, speed-gbps: 200}
  eth17: {lanes: [64, 65, 66, 67], core: 0, core-port: 17, speed-gbps: 200}
  eth18: {lanes: [68, 69, 70, 71], core: 0, core-port: 18, speed-gbps: 200}
  eth19: {lanes: [72, 73, 74, 75], core: 1, core-port: 19, speed-gbps: 200}
  eth20: {lanes: [76, 77, 78, 79], core: 1, core-port: 20, speed-gbps: 200}
  eth21: {lanes: [80, 81, 82, 83], core: 1, core-port: 21, speed-gbps: 200}
  eth22: {lanes: [84, 85, 86, 87], core: 1, core-port: 22, speed-gbps: 200}
  eth23: {lanes: [88, 89, 90, 91], core: 1, core-port: 23, speed-gbps: 200}
  eth24: {lanes: [92, 93, 94, 95], core: 1, core-port: 24, speed-gbps: 200}
  eth25: {lanes: [96, 97, 98, 99], core: 1, core-port: 25, speed-gbps: 200}
  eth26: {lanes: [100, 101, 102, 103], core: 1, core-port: 26, speed-gbps: 200}
  eth27: {lanes: [104, 105, 106, 107], core: 1, core-port: 27, speed-gbps: 200}
  eth28: {lanes: [108, 109, 110, 111], core: 1, core-port: 28, speed-gbps: 200}
  eth29: {lanes: [112, 113, 114, 115], core: 1, core-port: 29, speed-gbps: 200}
  eth30: {lanes: [116, 117, 118, 119], core: 1, core-port: 30, speed-gbps: 200}
  eth31: {lanes: [120, 121, 122, 123], core: 1, core-port: 31, speed-gbps: 200}
  eth32: {lanes: [124, 125, 126, 127], core: 1, core-port: 32, speed-gbps: 200}
  eth33: {lanes: [128, 129, 130, 131], core: 1, core-port: 33, speed-gbps: 200}
  eth34: {lanes: [132, 133, 134, 135], core: 1, core-port: 34, speed-gbps: 200}
  eth35: {lanes: [136, 137, 138, 139], core: 1, core-port: 35, speed-gbps: 200}
  eth36: {lanes: [140, 141, 142, 143], core: 1, core-port: 36, speed-gbps: 200}
