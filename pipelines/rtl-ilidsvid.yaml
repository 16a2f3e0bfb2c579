# The RTL paper on iLIDS-VID, for a GPU. Give data= to say where it is unpacked.
recipe: paper
data: data/ilidsvid
out: runs/rtl-ilidsvid
