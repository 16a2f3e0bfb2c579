# Liu, Zhang, Coleman and Chi (Electronics Letters 2018): LOMO, IDB-TCA and XQDA, with no network.
network: {backbone: none, height: 0, width: 0}
descriptor: {lomo: true}
metric: {method: idbtca, size: 0, whiten: 0, normalise: false}
