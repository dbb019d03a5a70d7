/* The pose part of vlakern.h. */
#ifndef VLAKERN_POSE_H
#define VLAKERN_POSE_H

#endif
